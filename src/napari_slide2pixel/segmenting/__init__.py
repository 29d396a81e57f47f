"""The paper's segmentation model: a U-Net on stain-normalised tiles."""
