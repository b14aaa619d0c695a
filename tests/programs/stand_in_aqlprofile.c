// Stands in for libhsa-amd-aqlprofile64.so.1, which the stand-in SDK only has to find.
int hsa_ven_amd_aqlprofile_version_major(void) { return 2; }
