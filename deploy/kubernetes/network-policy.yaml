# Keeps workers and Flower from Postgres. As we do not know where yours is, this closes the usual
# ports of Postgres and PgBouncer, 5432 and 6432, at every address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-database
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [worker, flower]}
  policyTypes: [Egress]
  egress:
    - ports:
        - {protocol: UDP}
        - {protocol: TCP, port: 1, endPort: 5431}
        - {protocol: TCP, port: 5433, endPort: 6431}
        - {protocol: TCP, port: 6433, endPort: 65535}
    # Name each Postgres that tasks do use:
    # - to:
    #     - ipBlock: {cidr: 192.0.2.10/32}
    #   ports:
    #     - {protocol: TCP, port: 5432}
