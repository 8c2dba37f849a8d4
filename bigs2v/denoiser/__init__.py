"""A small denoising autoencoder that improves finished embeddings."""
