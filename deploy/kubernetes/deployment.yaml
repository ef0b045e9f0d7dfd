apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-cp
  labels:
    app.kubernetes.io/name: stream-cp
spec:
  replicas: 2 # any beyond the number of input partitions stand by
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-cp
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-cp
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stream-cp
      containers:
        - name: stream-cp
          image: stream-cp
          args: [run, -c, /etc/stream-cp/config.toml, --set, "metrics.listen=0.0.0.0:9464"]
          env:
            - name: STREAM_CP_THREADS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/stream-cp, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/stream-cp, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: stream-cp}
        - name: secrets
          secret: {secretName: stream-cp, optional: true}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
