"""The SAGE2VEC autoencoder, sharded over ranks."""
