# heapsnap as a sidecar of redis. Build its image from contrib/Containerfile, and make the token:
#
#     kubectl create secret generic heapsnap --from-literal=token="$(openssl rand -hex 16)"
#
# The namespace must allow the Pod Security level "privileged".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  selector:
    matchLabels:
      app: redis
  template:
    metadata:
      labels:
        app: redis
    spec:
      shareProcessNamespace: true
      containers:
        - name: redis
          image: redis:7
        # It has no readiness probe, which would take redis out of service along with heapsnap.
        - name: heapsnap
          image: heapsnap
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --name=redis-server
            - --service=redis
            - --label=version=7
            - --listen=:6060
            - --token-file=/etc/heapsnap/token
          ports:
            - name: pprof
              containerPort: 6060
          livenessProbe:
            tcpSocket:
              port: pprof
          resources:
            requests:
              cpu: 20m
              memory: 192Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile:
              type: Unconfined
            appArmorProfile: # before Kubernetes 1.30, an annotation
              type: Unconfined
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, SYS_RESOURCE, DAC_OVERRIDE, KILL, SETUID, SETGID]
          volumeMounts:
            - name: token
              mountPath: /etc/heapsnap
              readOnly: true
      volumes:
        - name: token
          secret:
            secretName: heapsnap
            defaultMode: 0400
