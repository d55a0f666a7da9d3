"""The choices that cnnspec makes from the data when a spec leaves them open."""
