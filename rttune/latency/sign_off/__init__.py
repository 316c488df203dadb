"""The pre-deployment checklist: go, or every reason for no-go."""
