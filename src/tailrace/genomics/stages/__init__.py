"""What the pipeline's stages and the direct commands do."""
