version: 1
hosts:
  - name: client
    adapters:
      - name: mlx5_0
  - name: server
    adapters:
      - name: mlx5_0
        ports: 2
switches:
  - name: leaf
cables:
  - [client/mlx5_0, leaf/1]
  - [server/mlx5_0/2, leaf/2]
faults:
  - {do: link impair, place: leaf/1, loss: 1%}
  - {do: fail, what: create_qp, nth: 3, errno: ENOMEM, place: client}
  - {do: hca disable, place: server/mlx5_0, after: 2s}
