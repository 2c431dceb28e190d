# The other files here are dumps of this fabric. Two of its links are degraded.
version: 1
rate: 4xHDR
hosts:
  - name: login
    adapters:
      - name: mlx5_0
        guid: 0x110
        ports: [{guid: 0x111, lid: 11}, {guid: 0x112, lid: 12}]
  - name: node1
    adapters: [{name: mlx5_0, guid: 0x120, ports: [{guid: 0x120, lid: 13}]}]
  - name: node2
    adapters: [{name: mlx5_0, guid: 0x130, rate: 4xEDR, ports: [{guid: 0x130, lid: 14}]}]
switches:
  - {name: left, guid: 0xa10, lid: 1, ports: 5, description: "MF0;left:MQM8700/U1"}
  - {name: right, guid: 0xb10, lid: 2, ports: 10, managed: false}
cables:
  - [login/mlx5_0/1, left/1]
  - [login/mlx5_0/2, right/1]
  - [node1/mlx5_0, left/2]
  - [node2/mlx5_0, right/10]
  - [left/4, right/4]
  - [left/5, right/5]
faults:
  - {do: link impair, place: left/2, width: 1x}
  - {do: link impair, place: left/5, speed: FDR}
