"""Images that are a bare grid of voxels: NIfTI, MetaImage, NumPy arrays and PNG."""
