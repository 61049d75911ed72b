//! Auditors' queries, replay, exports and report.
