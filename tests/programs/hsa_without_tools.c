/* Stands in for an HSA runtime that has started without loading any tool. */
int hsa_system_get_info(int attribute, void *value) { return (void)attribute, (void)value, 0; }
