/* tern's component for one-sided calls. The host's own give wrong results for some layouts of
 * ranks, datatypes and operations, in every release that tern supports. */
#pragma once

/* Joins the host's components. It is for pml_enable, so that it exists only under tern's PML. */
void tern_osc_register(void);
