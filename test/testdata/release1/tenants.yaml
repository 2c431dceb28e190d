# Two tenants share a file server, and cannot reach each other.
version: 1
hosts:
  - {name: server, adapters: [{name: hca0}]}
  - {name: red1, adapters: [{name: hca0}]}
  - {name: blue1, adapters: [{name: hca0}]}
switches:
  - name: leaf
cables:
  - [server/hca0, leaf/1]
  - [red1/hca0, leaf/2]
  - [blue1/hca0, leaf/3]
partitions:
  - {name: storage, pkey: 0x10, ipoib: true, full: [server], limited: [red1, blue1]}
ipoib:
  - {port: server/hca0, pkey: 0x10, mode: connected, addresses: [10.1.0.1/24]}
  - {port: red1/hca0, pkey: 0x10, mode: connected, addresses: [10.1.0.2/24]}
  - {port: blue1/hca0, pkey: 0x10, addresses: [10.1.0.3/24]}
