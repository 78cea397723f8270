/* From the names that users type to the value of the MCA parameter btl. */
#pragma once

/* These are all that tern can be built with. A null ends them. */
extern const char *const tern_transport_names[];

/* Refuses a name that is neither tern's nor an installed stock BTL's. A null list gives the
 * default. `components` is tern's directory. */
char *tern_btl_list(const char *transports, const char *components);
