"""The pretrained networks: a spec for each, and where its weights come from.

In a spec here, `as strideN` ends a stage, and the block `neck` is what stood between the last map and the
old classifier. The `backbone` statement puts the normalization in front.
"""
