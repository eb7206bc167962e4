//! The planner on virtual time.
