"""Attention and LSTM kernels, and numba's cache. Imports only torch, triton, numpy and numba."""
