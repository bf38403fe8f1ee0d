/* A stand-in for libcudart that knows only its version. */
int cudaRuntimeGetVersion(int *version) {
  *version = 12050;
  return 0;
}
