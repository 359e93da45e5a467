"""The classical multivariate Hawkes process, with sums of exponentials as kernels, fitted by maximum likelihood."""
