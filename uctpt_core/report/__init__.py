"""From records to tables, exports and figures."""
