//: * [host device]
#include <cuda_runtime.h>
#pragma nv_diag_suppress 177  // a static function that this program does not call
