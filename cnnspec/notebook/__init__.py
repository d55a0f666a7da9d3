"""The `%%cnnspec` cell of Jupyter and IPython."""
