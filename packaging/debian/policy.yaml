# The policy of keyhole.service; see keyhole-policy(5). As it stands, it allows nothing.
# After a change: systemctl reload keyhole
version: 1

# allow:
#   - GET,HEAD *.example.org
# secrets:
#   BILLING_KEY:      # sudo -u keyhole keyhole secret set BILLING_KEY
#     to: [api.example.com/v1/**]
