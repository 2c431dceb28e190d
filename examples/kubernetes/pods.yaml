# Two pods that measure RDMA writes to each other, over RoCE on the pod network. They meet the
# "restricted" Pod Security level, and need no device plugin. The image is that of ../container/Containerfile.
#
#	kubectl apply -f examples/kubernetes/pods.yaml
#	kubectl wait --for=jsonpath='{.status.phase}'=Succeeded --timeout=5m pod/rdma-client
#	kubectl logs rdma-client
---
# The Service is headless, so its name gives the pod's own address. RoCE cannot cross the NAT of a cluster IP.
apiVersion: v1
kind: Service
metadata:
  name: rdma-server
spec:
  clusterIP: None
  selector:
    app: rdma-server
---
apiVersion: v1
kind: Pod
metadata:
  name: rdma-server
  labels:
    app: rdma-server
spec:
  restartPolicy: OnFailure
  containers:
    - name: perftest
      image: localhost/verbena # or wherever you have pushed it
      imagePullPolicy: IfNotPresent
      command: [verbena, run, --interface, eth0, --]
      args: [ib_write_bw, --CPU-freq, --iters, "1000"]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
---
apiVersion: v1
kind: Pod
metadata:
  name: rdma-client
spec:
  restartPolicy: OnFailure # it fails until the server has a name and listens
  containers:
    - name: perftest
      image: localhost/verbena
      imagePullPolicy: IfNotPresent
      command: [verbena, run, --interface, eth0, --]
      args: [ib_write_bw, --CPU-freq, --iters, "1000", rdma-server]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
