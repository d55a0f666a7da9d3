"""Bounds on a spec, far above real networks, that keep the checker quick on any text."""

MAX_CHARACTERS = 200_000
"""The length of a spec together with the files that it uses."""

MAX_FILES = 100

MAX_NESTING = 50
"""The depth of braces and parentheses in the text, and of bodies and block calls when it is expanded."""

MAX_LAYERS = 10_000

MAX_EXPANSION = 400_000
"""Characters of statements, once loops and blocks are written out."""

MAX_NUMBER = 10**15

MAX_LIST = 512
"""Numbers between one pair of parentheses."""

MAX_VALUES = 10**10
"""Values in one layer's output for one sample, and in one layer's weights."""

MAX_ERRORS = 100
