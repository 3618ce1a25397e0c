"""The rules: facts and a command in, events and effects out. No I/O, no clock, no randomness.

Read them in the order of an action's life: `proposing`, `routing`, `approving`, `claiming`, `calls`,
`cancelling`, `reconciling`, `undoing`. `holding` is for tools that the caller runs.
`deciding` is the way in, and `administering` has the authority's rules. `judging` runs them again for auditors.
"""
