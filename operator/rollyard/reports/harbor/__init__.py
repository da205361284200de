"""A run as the folder of a Harbor job, which Harbor's viewer and models read."""
