"""Works out the schedule of a fusion, with one planner for each kind."""
