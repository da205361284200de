"""Dockerfiles and their build contexts, read without building them."""
