"""The stateless stage: what each post says, and about which stocks."""
