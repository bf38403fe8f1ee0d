/* A stand-in for libcudart 12.5 and libcublas 10.0, which know only their versions. */
int cudaRuntimeGetVersion(int *version) {
  *version = 12050;
  return 0;
}

int cublasGetProperty(int which, int *value) {
  *value = which == 0 ? 10 : 0;
  return 0;
}
