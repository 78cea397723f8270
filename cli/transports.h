/* From the names that users type to the value of the MCA parameter btl. */
#pragma once

/* All that tern can be built with, and a null. */
extern const char *const tern_transport_names[];

/* Refuses a name that is neither tern's nor an installed stock BTL's. A null list gives the
 * default. `components` is tern's directory. */
char *tern_btl_list(const char *transports, const char *components);
