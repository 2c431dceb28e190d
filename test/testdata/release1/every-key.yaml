# Every key that the first release knows.
version: 1
rate: 4xHDR
hosts:
  - name: alpha
    adapters:
      - name: mlx5_0
        guid: 0x0002c90300aa0000
        description: alpha first card
        rate: EDR
        system_guid: 0x0002c90300aa00ff
        vendor_id: 0x2c9
        device_id: 0x101b
        ports:
          - {guid: "0002:c903:00aa:0001", lid: 16, lmc: 1}
          - {rate: 1xQDR}
      - {name: mlx5_1, rate: 56}
  - {name: beta, adapters: [{name: hca0, ports: 2}]}
  - {name: gamma, adapters: [{name: hca0}, {name: hca1}, {name: hca2}]}
switches:
  - {name: left, guid: 0xa10, port_guid: 0xa11, lid: 40, lmc: 0, ports: 8, description: left leaf}
  - {name: right, managed: false, ports: [{}, {rate: 4xSDR}, {}, {}, {}, {}]}
  - {name: spare}
routers:
  - {name: gateway, guid: 0xb10, ports: 2}
cables:
  - [alpha/mlx5_0/1, left/1]
  - [alpha/mlx5_0/2, right/1]
  - [alpha/mlx5_1, left/2]
  - [beta/hca0/1, left/3]
  - [beta/hca0/2, right/2]
  - [gamma/hca0, right/3]
  - [gamma/hca1, left/4]
  - [gateway/1, left/5]
  - [left/8, right/6]
  - [left/7, spare/1]
partitions:
  - {name: Default, pkey: 0x7fff, ipoib: true, full: [ALL]}
  - {name: blue, pkey: 0x10, ipoib: true, mtu: 4096, limited: [ALL_CAS], full: [alpha], none: [gamma]}
  - {pkey: 0x10, full: [beta/hca0/2]}
  - {name: red, pkey: 0x20, first: true, full: [gamma/hca0, SELF], limited: [ALL_ROUTERS]}
ipoib:
  - {port: alpha/mlx5_0/1, mode: connected, addresses: [10.9.0.1/24, "fd09::1/64"]}
  - {port: beta/hca0/1, pkey: 0x10, mode: datagram, addresses: [10.1.0.2/24]}
faults:
  - {do: link impair, place: right/3, loss: 0.001%, corrupt: 0.001%, duplicate: 1%, reorder: 1%}
  - {do: link impair, place: alpha/mlx5_1, delay: 200us, rate: 100Mb/s}
  - {do: link down, place: left/3}
  - {do: link up, place: left/3}
  - {do: link down, place: right/2}
  - {do: switch down, place: spare}
  - {do: switch up, place: spare, after: 1h}
  - {do: hca disable, place: gamma/hca1}
  - {do: hca enable, place: gamma/hca1, after: 1h}
  - {do: fail, what: alloc_pd, nth: 1, errno: EPERM, place: beta}
  - {do: fail, what: completion, nth: all, status: REM_ACCESS_ERR, number: 4000, place: alpha}
