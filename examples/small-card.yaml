# A large adapter and a small one, to find what a program takes for granted.
version: 1
hosts:
  - name: large
    adapters:
      - name: mlx5_0
  - name: small
    adapters:
      - name: mlx4_0
        mtu: 2048
        limits:
          max_inline_data: 60
          max_sge: 4
          max_qp_wr: 1000
          max_qp_init_rd_atom: 4
          max_qp_rd_atom: 4
          atomics: false
          on_demand_paging: false
switches:
  - name: leaf
    ports: 8
cables:
  - [large/mlx5_0, leaf/1]
  - [small/mlx4_0, leaf/2]
