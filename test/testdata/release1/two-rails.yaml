# Two hosts on two rails, whose switches are cabled to each other.
version: 1
rate: 4xEDR
hosts:
  - name: compute1
    adapters:
      - name: mlx5_0
        guid: 0x0002c90300a1b2c0
        ports:
          - guid: 0002:c903:00a1:b2c1
          - rate: 4xFDR
  - name: storage1
    adapters:
      - name: mlx5_0
      - name: mlx5_1
        description: storage1 second card
switches:
  - name: rail1
    ports: 8
  - name: rail2
    ports: 8
cables:
  - [compute1/mlx5_0/1, rail1/1]
  - [compute1/mlx5_0/2, rail2/1]
  - [storage1/mlx5_0, rail1/2]
  - [storage1/mlx5_1, rail2/2]
  - [rail1/8, rail2/8]
