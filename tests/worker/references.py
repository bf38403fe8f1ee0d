"""What every environment must compute. A change here means that old runs no longer compare with new ones."""

FIRST_LOSS = {
    "lstm-small": 1.085529,
    "mlp-notmnist": 2.402558,
    "gridsearch-tiny": 0.6733431,
    "bilstm-regression": 1.157909,
    "cnn-cifar": 2.288836,
}
# The gradient norm and the last loss of the curve.
UNTIMED_PASS = {
    "lstm-small": (0.3562869, 0.95018),
    "mlp-notmnist": (9.519534, 2.12185),
    "gridsearch-tiny": (0.2189088, 0.69031),
}
