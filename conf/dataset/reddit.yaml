name: reddit
