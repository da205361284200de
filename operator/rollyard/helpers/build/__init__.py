"""The program of a build pod: it holds the keys, and buildah in another container does the work."""
