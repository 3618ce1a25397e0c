"""The contract and the rules: commands, events, policy and the action's life. No I/O and no clock."""
