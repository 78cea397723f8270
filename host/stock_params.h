/* The parameters of Open MPI's own BTLs, whether or not the job has loaded those. */
#pragma once

/* Returns a copy for the caller to free, or null unless somebody has set the parameter. */
char *tern_host_stock_text(const char *btl, const char *name);

int tern_host_stock_number(const char *btl, const char *name, int unless_set);
