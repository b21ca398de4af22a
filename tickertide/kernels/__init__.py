"""Attention and LSTM kernels. Imports only torch, triton, numpy and numba."""
