# The metrics port is left out: each replica has its own counts, so scrape the pods.
apiVersion: v1
kind: Service
metadata:
  name: keyhole
  labels:
    app.kubernetes.io/name: keyhole
spec:
  selector:
    app.kubernetes.io/name: keyhole
  ports:
    - name: proxy
      port: 3128
      targetPort: proxy
