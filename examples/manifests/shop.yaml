# web.shop.svc.cluster.local: one cluster IP of each family.
apiVersion: v1
kind: Service
metadata: { name: web, namespace: shop }
spec:
  clusterIP: 10.96.0.20
  clusterIPs: [10.96.0.20, "fd00:96::20"]
  ports: [{ name: http, port: 80, protocol: TCP }]
---
# db.shop.svc.cluster.local: headless, so each ready pod has a name, such as db-0.db.shop.svc.cluster.local.
apiVersion: v1
kind: Service
metadata: { name: db, namespace: shop }
spec:
  clusterIP: None
  ports: [{ name: sql, port: 5432, protocol: TCP }]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-1
  namespace: shop
  labels: { kubernetes.io/service-name: db }
addressType: IPv4
ports: [{ name: sql, port: 5432, protocol: TCP }]
endpoints:
  - { addresses: [10.1.0.6], hostname: db-0, targetRef: { kind: Pod, name: db-0 } }
  - { addresses: [10.1.0.7], hostname: db-1, targetRef: { kind: Pod, name: db-1 } }
  - {
      addresses: [10.1.0.8],
      hostname: db-2,
      targetRef: { kind: Pod, name: db-2 },
      conditions: { ready: false },
    }
---
# 10-1-0-6.shop.pod.cluster.local
apiVersion: v1
kind: Pod
metadata: { name: db-0, namespace: shop }
status: { phase: Running, podIP: 10.1.0.6 }
