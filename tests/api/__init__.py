import torch

# PyTorch Geometric compiles two classes of its pooling layers as it is imported, with a function
# that torch 2.16 has dropped. Its graphs need neither.
vars(torch.jit).setdefault("script", lambda source: source)
