from counterfoil.gateway.operation import Operation

OPERATIONS: list[Operation] = []
