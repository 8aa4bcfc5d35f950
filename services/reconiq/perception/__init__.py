"""What perceptual scoring and its training share: windows, corruptions, and the scorers' inputs."""
