# Checking and formatting need only Lark. `--no-deps` keeps TensorFlow out of the hooks' environment.
- id: cnnspec-check
  name: cnnspec check
  description: Fails on a mistake in a spec, or an `assert` that does not hold.
  entry: python -P -m cnnspec.editor.commit_hook
  language: python
  additional_dependencies: ["--no-deps", "lark>=1.2"]
  files: \.cnn$

- id: cnnspec-fmt
  name: cnnspec fmt
  description: Lays specs out in the canonical way.
  entry: cnnspec fmt
  language: python
  additional_dependencies: ["--no-deps", "lark>=1.2"]
  files: \.cnn$
