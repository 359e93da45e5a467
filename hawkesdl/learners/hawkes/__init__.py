"""The classical multivariate Hawkes process with exponential kernels, fitted by maximum likelihood."""
