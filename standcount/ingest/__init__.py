"""What `count` reads: pictures, geotagged photos, video, autopilot logs and orthomosaics."""
