# Replicas on a PostgreSQL database of your own. Push the image, name it below, and then:
#   kubectl create secret generic linserve \
#     --from-literal=LINSERVE_DATABASE_URL=postgresql://user:password@host/linserve \
#     --from-literal=LINSERVE_ADMIN_KEY=$(openssl rand -hex 24) \
#     --from-literal=LINSERVE_PREDICT_KEY=$(openssl rand -hex 24)
#   kubectl apply --filename deploy/kubernetes.yml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linserve
spec:
  selector:
    matchLabels: {app: linserve}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: linserve}
    spec:
      # Time for the trainings in hand to finish.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: linserve
          # A name that can't be pulled, until you replace it with your own build's.
          image: registry.example/linserve:0.1.0
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef: {name: linserve}
          env:
            - {name: LINSERVE_TRAINERS, value: "1"}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 6Gi}
          # Only the start waits for the database. Loaded models score without it, so to take
          # every pod out of service when it fails would turn its outage into ours.
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Keeps answering until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        # For the plotting library's list of fonts, and the typed copy of a `source` in training.
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: linserve
spec:
  selector: {app: linserve}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: linserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: linserve}
  minReplicas: 2
  # Each replica may hold about 12 of the database's connections.
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: linserve}
