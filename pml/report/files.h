/* The files of pml_tern_report and pml_tern_more_reports. */
#pragma once

#include "pml/report/summary.h"

/* On rank 0 it ends the job at once if one could not be written. */
void tern_report_files_open(void);

/* Concludes the summary, and writes each file in the form that its suffix chooses. */
void tern_report_files_write(tern_summary_t *summary);

/* Tells the user why each file is missing. */
void tern_report_files_excuse(const char *cause);

void tern_report_files_close(void);
