"""The typed form that function rules produce and the planner consumes."""
